"""transformers' models with a few random weights."""

import torch
import transformers

RATE = 16_000
WORDS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"abcdefghijklmnopqrstuvwxyzĠ"]


def small_model(kind):
    """With random weights, and a window of 1 s or, for CLAP, 2 s."""
    torch.manual_seed(0)
    if kind == "ast":
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        config = transformers.ASTConfig(**sizes, max_length=98, num_mel_bins=32)
        return transformers.ASTForAudioClassification(config), transformers.ASTFeatureExtractor(
            num_mel_bins=32, max_length=98
        )
    if kind == "whisper":
        sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
        config = transformers.WhisperConfig(
            **sizes, encoder_attention_heads=2, decoder_attention_heads=2, max_source_positions=50
        )
        return transformers.WhisperForConditionalGeneration(config), transformers.WhisperFeatureExtractor(
            chunk_length=1
        )
    return _small_clap(fused=kind == "fused_clap")


def _small_clap(fused):
    audio = {"hidden_size": 16, "patch_embeds_hidden_size": 8, "depths": [3, 1], "num_attention_heads": [1, 2]}
    audio |= {"spec_size": 64, "num_mel_bins": 16, "window_size": 4, "enable_fusion": fused}
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ClapConfig(
        text_config=text | {"vocab_size": len(WORDS)}, audio_config=audio, projection_dim=12
    )
    model = transformers.ClapModel(config)
    # Position biases start at zero and norms at one, which would hide mistakes in both.
    for weights in model.state_dict().values():
        if weights.is_floating_point():
            weights.add_(0.1 * torch.randn_like(weights))
    model.audio_model.audio_encoder.batch_norm.running_var.mul_(400)
    truncation = "fusion" if fused else "rand_trunc"
    return model, transformers.ClapFeatureExtractor(16, RATE, 160, 2, frequency_max=8_000, truncation=truncation)


def saved(kind):
    """Write the model to a folder named after its kind."""
    model, extractor = small_model(kind)
    model.save_pretrained(kind)
    extractor.save_pretrained(kind)
    if "clap" in kind:
        transformers.RobertaTokenizer({word: number for number, word in enumerate(WORDS)}, []).save_pretrained(kind)
    return model.eval(), extractor
