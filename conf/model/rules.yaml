name: rules
rules: []
otherwise: null
