# The optimum itself: SVD, an active set under L1, or Newton's method.
name: exact

device: cpu # or cuda, cuda:1
