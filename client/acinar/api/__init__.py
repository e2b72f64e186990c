"""The hospital service's gRPC interface. `acinar.api.client.Client` is its Python client."""
