_target_: sceneviews.Dcase
year: 2020
root: data
download: false
