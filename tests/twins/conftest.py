import pytest

from lab import toolkit


@pytest.fixture
def cdi_site(twins):
    """NVIDIA's runtime and CDI are used in place of the hook in hooks.d."""
    twins.must(f"rm {toolkit.HOOKS_D}/oci-nvidia-hook.json")
    twins.both(toolkit.generate_cdi_spec)
    yield
    twins.must(f"rm {toolkit.CDI_SPEC}")
    twins.both(toolkit.add_stock_podman_hook)
