(** The checker for proofs of all launches, and its soundness ([certified_safe]). *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Proof.Races.
Import ListNotations.

Definition certifies (excused : bool -> site -> site -> bool) (k : kernel) (C : certificate) (why :
  list refutation) : bool :=
  all_refuted (race_goals excused k C ++ divergence_goals k C) why.

(** For proofs that order the accesses at [excused] pairs of sites by other means. *)
Theorem certified_but_excused excused k C why : certifies excused k C why = true ->
  divergence_free k /\
  forall X e f, executes X k -> race (graph_of X) e f ->
    let excuse := excused (block (thread_of e) =? block (thread_of f))%Z in
    exists s s', access_site X e = Some s /\ access_site X f = Some s' /\ excuse s s' || excuse s' s = true.
Proof.
  intros [Races Divergence]%all_refuted_sound%Forall_app. split; [eapply divergence_goals_sound; eassumption|].
  intros X e f Executes. eapply race_goals_sound; eassumption.
Qed.

Theorem certified_safe k C why :
  certifies (fun _ _ _ => false) k C why = true -> race_free k /\ divergence_free k.
Proof.
  intros [Converges Excused]%certified_but_excused. split; [| assumption].
  intros X Executes _ e f Race. now destruct (Excused X e f Executes Race) as (s & s' & _ & _ & Never).
Qed.
