kind: Dcase
year: 2018
root: data
download: false
