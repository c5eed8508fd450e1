kind: NaiveBayes
