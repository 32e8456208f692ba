"""The audits of a language model's token sampler, and of speculative sampling."""
