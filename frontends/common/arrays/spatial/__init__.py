"""Operations on channels over spatial axes: sequences, images and volumes."""
