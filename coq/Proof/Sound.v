(** The checker for proofs of all launches, and its soundness ([certified_safe]). *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Proof.Races.
Import ListNotations.

Definition certifies (deferred : bool -> site -> site -> bool) (k : kernel) (C : certificate) (why :
  list refutation) : bool :=
  all_refuted (race_goals deferred k C ++ divergence_goals k C) why.

(** For proofs that order the accesses at [deferred] pairs of sites by other means. *)
Theorem certified_but_deferred deferred k C why : certifies deferred k C why = true ->
  divergence_free k /\
  forall X e f, executes X k -> race (graph_of X) e f ->
    let skip := deferred (block (thread_of e) =? block (thread_of f))%Z in
    exists s s', access_site X e = Some s /\ access_site X f = Some s' /\ skip s s' || skip s' s = true.
Proof.
  intros [Races Divergence]%all_refuted_sound%Forall_app. split; [eapply divergence_goals_sound; eassumption|].
  intros X e f Executes. eapply race_goals_sound; eassumption.
Qed.

Theorem certified_safe k C why :
  certifies (fun _ _ _ => false) k C why = true -> race_free k /\ divergence_free k.
Proof.
  intros [Converges Deferred]%certified_but_deferred. split; [| assumption].
  intros X Executes _ e f Race. now destruct (Deferred X e f Executes Race) as (s & s' & _ & _ & Never).
Qed.
