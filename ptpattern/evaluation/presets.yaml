quick:
- {model: lda, options: auto}
- {model: additive}
- {model: boosting}
- {model: forest}
balanced:
- {model: lda, options: auto}
- {model: additive}
- {model: boosting}
- {model: forest}
- {model: naive_bayes, options: auto}
- {model: qda, options: auto}
- {model: knn, options: auto}
- {model: logistic, options: auto}
- {model: mlp, options: {members: 1}}
thorough:
- {model: lda, options: auto}
