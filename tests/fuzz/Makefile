# Builds the harness from the parsers' sources alone. `run` calls it from the project's root.
out := build/fuzz
sources := tests/fuzz/parsers.cpp src/core/array.cpp src/core/memory.cpp src/genome/model.cpp \
  $(patsubst %,src/io/%.cpp,byte_stream catalogue checkpoint_file file genome_model image libsvm \
    npy sequences source_list table text text_array) \
  $(patsubst %,src/jobs/%.cpp,job radio_job regress_inputs regress_outputs)
objects := $(sources:%.cpp=$(out)/%.o)
sanitizers := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

# These files' other functions call code that is left out, and that the harness never reaches.
$(out)/parsers: $(objects)
	clang++ $(sanitizers) $^ -no-pie -lfmt -lisal -Wl,--unresolved-symbols=ignore-all -o $@

# The rest takes longer to optimise than that would save.
$(out)/%.o: %.cpp
	@mkdir -p $(@D)
	clang++ -std=c++20 $(if $(filter src/io/%,$<),-O1,-O0) -g1 \
	  $(sanitizers) -D_GLIBCXX_ASSERTIONS -Iinclude -Isrc -MMD -MP -c $< -o $@

-include $(objects:.o=.d)
