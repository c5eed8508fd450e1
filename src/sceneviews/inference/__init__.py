"""The saved model: loading it, predicting and adapting."""
