"""The compiled log density and its gradient. Arrays only; one build serves every formula."""
