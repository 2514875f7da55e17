"""From a NumPy function to machine code with exact derivatives. Nothing here knows of fitting.

function --tracing--> tape --> graph --derivatives--> graph --emitter--> LLVM IR --> routine
"""
