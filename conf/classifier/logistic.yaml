kind: Logistic
relative_c: [1.0, 10.0, 100.0]  # C is this over the features' total variance
