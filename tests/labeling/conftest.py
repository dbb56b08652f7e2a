import string

import pytest
import torch
import transformers

TOWER_OPTIONS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_random_model(directory, family, seed=0):
    """Save a tiny "OwlViT" or "Owlv2" model with random weights and a tokenizer of single letters."""
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!")
    token_ids = {"pad_token_id": 0, "bos_token_id": len(vocabulary) - 2, "eos_token_id": len(vocabulary) - 1}
    config = getattr(transformers, f"{family}Config")(
        text_config={**TOWER_OPTIONS, **token_ids, "vocab_size": len(vocabulary), "max_position_embeddings": 40},
        vision_config={**TOWER_OPTIONS, "image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    torch.manual_seed(seed)
    network = getattr(transformers, f"{family}ForObjectDetection")(config)
    for layer in [*network.class_head.modules(), *network.box_head.modules()]:
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()  # the library's initialization saturates the scores and the boxes
    network.save_pretrained(directory)
    image_processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 64, "width": 64})
    getattr(transformers, f"{family}Processor")(image_processor, tokenizer).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def model_directories(tmp_path_factory):
    """A saved model for each family, by name."""
    return {family: write_random_model(tmp_path_factory.mktemp(family), family) for family in ("OwlViT", "Owlv2")}


@pytest.fixture
def model_directory(model_directories):
    return model_directories["OwlViT"]
