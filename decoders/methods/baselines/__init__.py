"""The simple rivals that a decoder must beat. They use scikit-learn's k-means, and are told S."""
