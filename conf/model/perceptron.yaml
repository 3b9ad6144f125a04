name: perceptron
epochs: null
average: true
