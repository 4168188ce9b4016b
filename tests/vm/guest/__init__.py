"""Tests that run inside the virtual machine, as its ordinary user. Some change that machine with sudo."""
