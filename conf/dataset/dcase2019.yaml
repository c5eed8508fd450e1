_target_: sceneviews.Dcase
year: 2019
root: data
download: false
unlisted: ${as_in_paper_2}  # Train on the 1,030 clips in neither list too, which adds Milan
