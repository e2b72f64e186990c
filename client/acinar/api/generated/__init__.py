"""Made from grading.proto by `python -m acinar.api.generate`."""
