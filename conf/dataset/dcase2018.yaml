_target_: sceneviews.Dcase
year: 2018
root: data
download: false
