"""A Cinder back end whose volumes exist only in the database."""

from typing import Any

from cinder.volume import driver


class Driver(driver.VolumeDriver):
    VERSION = "1"

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        return None

    check_for_setup_error = _nothing
    create_volume = create_cloned_volume = create_volume_from_snapshot = _nothing
    extend_volume = delete_volume = create_snapshot = delete_snapshot = _nothing
    create_export = ensure_export = remove_export = terminate_connection = _nothing

    def clone_image(self, *args: Any, **kwargs: Any) -> tuple[None, bool]:
        # Claiming a clone keeps Cinder from attaching the volume to copy the image.
        return None, True

    def initialize_connection(
        self, volume: Any, connector: Any, **kwargs: Any
    ) -> dict[str, object]:
        return {"driver_volume_type": "lab", "data": {}}

    def get_volume_stats(self, refresh: bool = False) -> dict[str, object]:
        return {
            "volume_backend_name": "lab",
            "vendor_name": "lab",
            "driver_version": self.VERSION,
            "storage_protocol": "lab",
            "total_capacity_gb": 1_000_000,
            "free_capacity_gb": 1_000_000,
            "reserved_percentage": 0,
        }
