name: gmm
components: 2
covariance: full  # full, tied, diag, spherical
restarts: 1
floor: 0.01
max_iter: 100
tol: 0.001
