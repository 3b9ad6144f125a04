"""The model file, and the migrations that open those of earlier releases."""
