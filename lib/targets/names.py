"""The names of the targets. They stand apart from the registry, so that listing them imports none of them."""

AUTO = "auto"
# Each module has its target as TARGET. Those of one dialect are listed oldest first.
MODULES = {
    "tensile-4.43": "tensile.v4_43",
    "tensilelite-6.4": "tensilelite.v6_4",
    "tensilelite-7.1": "tensilelite.v7_1",
    "tensilelite-7.2": "tensilelite.v7_2",
    "tensilelite-2026": "tensilelite.v2026",
}
TARGET_CHOICES = (AUTO, *MODULES)
