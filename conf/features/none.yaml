# No step but those that gaps and symbols need.
{}
