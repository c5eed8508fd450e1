kind: Dcase
year: 2020
root: data
download: false
