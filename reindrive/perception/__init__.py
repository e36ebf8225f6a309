"""Networks that look at images and are not ours."""
