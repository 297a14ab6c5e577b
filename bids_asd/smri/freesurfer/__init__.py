"""FreeSurfer: running recon-all, and finding and reading its reconstructions."""
