degree: 15
lam: 0.1
