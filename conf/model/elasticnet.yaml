name: elasticnet
