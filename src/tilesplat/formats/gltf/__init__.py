"""glTF and GLB, with the extension KHR_gaussian_splatting."""
