"""CoLoC: a localizer that finds sources one at a time, and a classifier told where to listen."""
