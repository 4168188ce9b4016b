"""Filter and score plugins, named after upstream's and worded as they are. `framework` runs them."""
