name: kmeans
per_class: 4
restarts: 1
