# Hydra writes no logs and no folder of its own.
defaults:
  - _self_

hydra:
  run:
    dir: .
  output_subdir: null
  job:
    chdir: false
  hydra_logging:
    formatters:
      simple:
        format: "%(message)s"
  job_logging:
    handlers:
      file:
        delay: true
    root:
      level: WARNING
      handlers: [console]
