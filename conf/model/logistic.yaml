name: logistic
l2: 1.0
max_iter: 1000
tol: 1.0e-06
