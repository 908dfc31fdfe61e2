"""The old place of `check_codes`."""

from vicinal.io.annotations.mask_checks import check_codes as check_codes
