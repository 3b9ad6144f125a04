precision: 32  # or bf16, for networks and fine-tuning
workers: 0  # processes that read a dataset, or a large folder of images
distributed: false
checkpoint_seconds: 30
callbacks: null  # a list, as in [{_target_: lightning.pytorch.callbacks.EarlyStopping, monitor: val_loss}]
logger: null  # tensorboard, csv, or a Lightning logger by its _target_
log_dir: null  # by default logs/ in the run's folder
metrics: null  # torchmetrics by name, each with its _target_
