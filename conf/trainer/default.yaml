precision: 32  # or bf16, for networks and fine-tuning
distributed: false
checkpoint_seconds: 30
