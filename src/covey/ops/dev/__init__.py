"""What `covey dev` does when a file is saved."""
