kind: Logistic
penalty: [3.0e-3, 3.0e-4, 3.0e-5]  # On the squared weights, in units of the features' total variance
