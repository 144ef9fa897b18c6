"""Drawing the images behind saved results, for `cvgl show` and for the report."""
