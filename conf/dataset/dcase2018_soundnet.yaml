_target_: sceneviews.Published
year: 2018
network: Soundnet
root: data
download: false
lists: null  # The folder of the official lists, which gives the rows their locations
mixup_rows: ${as_in_paper_2}
