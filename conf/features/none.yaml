# No step but those that missing values and categories need.
{}
