"""The rules of the ValidatingAdmissionPolicy kind."""
