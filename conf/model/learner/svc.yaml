_target_: sklearn.svm.SVC
kernel: rbf
C: 0.2
gamma: 0.6
