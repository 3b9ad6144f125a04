"""What the training rows were like, and what each column does to a row's answer."""
