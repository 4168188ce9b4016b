"""Creates, updates and deletes objects in the store, as kube-apiserver's registry does."""
