"""The rules of the ValidatingAdmissionPolicyBinding kind."""
