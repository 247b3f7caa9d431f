"""How programs say that they could not start a thread or process, before they give the reason."""

NEW_THREAD = (
    "{pthread_creat|Thread creation failed|create thread|create a thread|create new thread"
    "|spawn thread|start thread|thread constructor failed|posix_spawn|fork: retry:|cannot fork()"
    "|fork failed:|fork() failed|failed to fork|unable to fork|fork/exec /usr}"
)
