"""What a card is compared with: published scores and black-box models."""
